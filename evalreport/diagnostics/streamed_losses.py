"""The test of a slice's mean loss where a stream kept no rows."""

from scipy import special

from evalreport.diagnostics.weak_slices import SliceTest
from evalreport.stats.means import Mean
from evalreport.utils.arrays import compute_effective_sample_size, safe_divide
from evalreport.utils.types import FloatArray


def compare_mean_losses(
    metric_title: str, slice_mean: Mean, overall_mean: Mean, inflation: FloatArray | float
) -> SliceTest:
    """Test whether a non-negative mean loss is higher in each slice, from its sums alone.

    Under the null hypothesis, a slice's mean is taken as Gamma distributed, with the overall mean
    and the variance of a sample without replacement. The parameters are those of `compare_means`.
    """
    complement = overall_mean.subtract(slice_mean)
    values = safe_divide(slice_mean.weighted_sum, slice_mean.weight_sum)
    sizes = compute_effective_sample_size(slice_mean.weight_sum, slice_mean.squared_weight_sum)
    row_variance = overall_mean.variance * overall_mean.effective_size
    complement_shares = complement.weight_sum / overall_mean.weight_sum
    complement_shares[complement_shares < 1e-12] = 0
    shapes = safe_divide(
        overall_mean.value**2 * sizes, row_variance * complement_shares * inflation
    )
    p_values = special.gammaincc(shapes, shapes * safe_divide(values, overall_mean.value))
    complement_values = safe_divide(complement.weighted_sum, complement.weight_sum)
    return SliceTest(metric_title, values, complement_values, p_values, True)
