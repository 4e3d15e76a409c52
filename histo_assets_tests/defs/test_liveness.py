import dagster as dg

from histo_assets.defs.liveness import _locks, fail_dead_runs


def test_a_run_that_is_executed_again_does_not_die_with_its_parents_process():
    job = dg.JobDefinition(graph_def=dg.GraphDefinition("nothing"))
    with dg.instance_for_test() as instance:
        (lock := _locks(instance) / "gone.lock").parent.mkdir(parents=True)
        lock.touch()
        shared = {"tags": {"histo/process": "gone"}, "status": dg.DagsterRunStatus.STARTING}
        first = instance.create_run_for_job(job, **shared).run_id
        again = instance.create_run_for_job(job, parent_run_id=first, root_run_id=first, **shared).run_id
        fail_dead_runs(instance)
        assert [instance.get_run_by_id(run).is_finished for run in (first, again)] == [True, False]
