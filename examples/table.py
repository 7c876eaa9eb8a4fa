"""Rank two explainers of a scikit-learn model, and take the recommended one's maps."""

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from faithfulness_tests import BlackBox, Columns, PredictedClass, Study, Task, Variant, run

rows, labels = load_breast_cancer(return_X_y=True, as_frame=True)
model = make_pipeline(StandardScaler(), LogisticRegression()).fit(rows[::2], labels[::2])
held_out = rows[1::2].assign(label=labels)

variant = Variant("logistic", BlackBox(model.predict_proba), explainers=["occlusion", "lime"], pretrained=True)
study = Study(task=Task(target=PredictedClass(), features=Columns()), data=held_out, variants=[variant])

if __name__ == "__main__":
    results = run(study)
    results.require_pass()
    print(results.explain(rows[:3]))
    results.save_maps("maps")
