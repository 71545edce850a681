from tests.spark.surface import listing


def test_the_surface_is_as_listed(spark):
    listing(spark).check()
