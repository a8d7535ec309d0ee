from benchmarks import findings, trained_models


def test_rare_class_outside_a_large_subset_is_no_systematic_error():
    population = trained_models.GENERATED_POPULATIONS["Five classes, two rare"]
    counts = findings.count_warnings(
        lambda rng: findings.evaluate_without_fault(rng, population, None), 14, seed=4
    )
    assert counts["weak_slice"] <= 2
