# The worker image with a bundle inside. The build's context is the bundle's folder.
ARG WORKER_IMAGE=poemflow
FROM ${WORKER_IMAGE}
COPY --chown=10001 . /bundles/model
