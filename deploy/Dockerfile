# From the repository's root:
#   docker build -f deploy/Dockerfile -t poemflow .                     serves; has no torch
#   docker build -f deploy/Dockerfile -t poemflow-fit --target fit .    also fits
ARG PYTHON_IMAGE=python:3.14.8-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++
RUN pip install uv==0.14.1
# hnswlib is compiled here, and would otherwise run only on CPUs like the builder's.
ENV HNSWLIB_NO_NATIVE=1 UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 VIRTUAL_ENV=/opt/poemflow
WORKDIR /source
COPY pyproject.toml constraints.txt ./
RUN uv venv "$VIRTUAL_ENV" && \
    uv pip install -r pyproject.toml --extra heic --extra dicom -c constraints.txt

FROM build AS build-worker
COPY . .
RUN uv pip install --no-deps .

FROM build AS build-fit
# PyTorch's build for CPUs comes without gigabytes of CUDA libraries.
RUN uv pip install -r pyproject.toml --extra hub -c constraints.txt --torch-backend cpu
COPY . .
RUN uv pip install --no-deps .

FROM ${PYTHON_IMAGE} AS runtime
# A new volume takes the owner of the folder that it covers.
RUN useradd --uid 10001 --create-home poemflow && install -d -o poemflow /bundles
ENV PATH=/opt/poemflow/bin:$PATH
USER 10001
WORKDIR /home/poemflow
ENTRYPOINT ["poemflow"]

FROM runtime AS fit
COPY --from=build-fit /opt/poemflow /opt/poemflow

FROM runtime AS worker
COPY --from=build-worker /opt/poemflow /opt/poemflow
