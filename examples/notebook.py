# %% [markdown]
# # Explaining digits, cell by cell
#
# Run it as a script, or open it as a notebook in VS Code or with Jupytext. It needs no Kafka, only
# a bundle: `poemflow demo --count 100 --bundle digits-bundle`.

# %%
from collections import Counter

import poemflow
from poemflow.demo.digits import load_digits

explainer = poemflow.Explainer.load("digits-bundle")
_, unseen = load_digits()
explanations = explainer.explain(unseen.pixels[:500])  # paths and Pillow images work too

# %% Where is the model least sure, and what would change its mind?
doubtful = min(explanations, key=lambda explanation: explanation.prediction.confidence)
print(doubtful.summary)
poemflow.show(doubtful)

# %% Which readings lie a small change apart?
changes = Counter(
    (explanation.prediction.label, counterexemplar.label)
    for explanation in explanations
    for counterexemplar in explanation.counterexemplars[:1]
)
for (label, other), count in changes.most_common(3):
    print(f"{label} turns into {other} for {count} images")

# %% A separate check of the shape disagrees on these, so a person should look at them.
for explanation in explanations:
    if explanation.properties and not explanation.properties.agrees:
        label, other = explanation.prediction.label, explanation.properties.label
        print(f"image {explanation.id}: the model reads {label}, the second opinion {other}")

# %% A page that needs no other file.
poemflow.show(doubtful).save("doubtful.html")
