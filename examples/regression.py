"""Compare two regression models of diabetes progression, and gate the challenger."""

from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeRegressor

from evalreport import evaluate

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
champion = DecisionTreeRegressor(random_state=0).fit(X_train, y_train)
challenger = LinearRegression().fit(X_train, y_train)

baseline = evaluate(y_test, champion.predict(X_test), task="regression", title="Decision tree")
report = evaluate(
    y_test,
    challenger.predict(X_test),
    task="regression",
    title="Linear regression",
    slices=X_test[["age", "sex", "bmi"]],
    examples=X_test,
    baseline=baseline,
    require=["high(rmse) <= baseline", "mae[sex] <= 60"],
)

print(report)
report.save("report.html")
