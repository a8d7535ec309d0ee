"""One true and one predicted number for each row."""

from evalreport.schema.task import ClassProfile
from evalreport.tasks.regression.aggregator import RegressionAggregator
from evalreport.tasks.regression.comparison import RegressionComparison
from evalreport.tasks.regression.diagnostics import RegressionDiagnostics
from evalreport.tasks.regression.encoder import RegressionEncoder
from evalreport.tasks.regression.metrics import RegressionMetrics
from evalreport.tasks.regression.presentation import RegressionPresentation


class Regression(
    RegressionEncoder,
    RegressionAggregator,
    RegressionMetrics,
    RegressionDiagnostics,
    RegressionComparison,
    RegressionPresentation,
):
    """Regression with a single output."""

    name = "regression"
    decision_keys = ()
    scale_key = "mae"
    unit_score_title = "MAE"
    slice_means = (("mae", "MAE"),)

    def get_default_primary_metric(self, classes: ClassProfile) -> str:
        """Return the key of the root mean squared error."""
        return "rmse"

    def get_headline_keys(self, classes: ClassProfile) -> list[str]:
        """Return the keys of RMSE, MAE, R², MAPE and the mean error."""
        return ["rmse", "mae", "r2", "mape", "mean_error"]


REGRESSION = Regression()
