"""Run a sweep with three seeds per configuration, and log the leaderboard to the parent run."""

import mlflow
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

import evalreport

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)

with mlflow.start_run(run_name="Sweep") as parent:
    for depth in (3, 5, 8, 12):
        for seed in range(3):
            with mlflow.start_run(run_name=f"seed {seed}", nested=True) as run:
                mlflow.log_params(
                    {"configuration": f"depth {depth}", "max_depth": depth, "seed": seed}
                )
                model = RandomForestClassifier(40, max_depth=depth, random_state=seed)
                scores = model.fit(X_train, y_train).predict_proba(X_test)
                evalreport.log_evaluation(run, y_test, scores=scores)

    children = mlflow.search_runs(filter_string=f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
    leaderboard = evalreport.compare(children, group_by="params.configuration")
    leaderboard.log(parent)

print(leaderboard)
