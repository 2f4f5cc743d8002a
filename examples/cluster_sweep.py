"""A sweep on a Dask cluster, into a new directory. It needs the `cluster` extra.

Workers need the project installed at the same path, and a shared file system for the directory.
"""

import tempfile

from dask.distributed import Client

import actor_critic
import experiment
import plots

LOCAL_CLUSTER = dict(processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None)


def main(seeds=(0, 1, 2), **options):
    directory = tempfile.mkdtemp(prefix="sweep-", dir=".")
    grid = {"kernels": [7, 15], "seed": seeds}
    with Client(**LOCAL_CLUSTER) as client:  # on a real cluster: Client("tcp://scheduler:8786")
        results = experiment.sweep(actor_critic, grid, directory, client.get_executor(), **options)
    print(experiment.summary(results, ["mean_return"]))
    plots.save(plots.compare_runs(directory), "cluster_sweep.png")
    return results


if __name__ == "__main__":
    main()
