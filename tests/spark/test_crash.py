"""A query that is killed and started again loses nothing and doubles nothing."""

import pytest

from benchmarks.spark import reference
from benchmarks.spark.cluster import kill
from benchmarks.spark.query import finished_batches, launch, wait_for_half_a_batch
from benchmarks.spark.sessions import compiled_by_executors


@pytest.mark.slow
@pytest.mark.oldest_spark
def test_sigkill_in_the_middle_of_a_micro_batch(request, flights, tmp_path):
    expected = reference.local_stream_lines(reference.local_runs(flights, "origin"), "origin")
    reference.write_streams(flights, "origin", tmp_path, files=4)
    query = launch("local[2]", tmp_path, "origin", "auto")
    try:
        wait_for_half_a_batch(query, tmp_path, after=2)
    finally:
        kill(query)
    assert finished_batches(tmp_path) < 5
    assert compiled_by_executors(tmp_path) == []  # that driver sent only what it had precompiled
    spark = request.getfixturevalue("spark")  # only now, so that one JVM runs at a time
    assert 0 < reference.streamed(spark, tmp_path).height < flights.height
    reference.start_query(spark, tmp_path, "origin").awaitTermination()
    reference.assert_same_lines(reference.streamed(spark, tmp_path), expected)
