"""The second pass: all the experts, in two groups that share nothing and can run on two cores."""

from belated.core.arrays import BOOL
from belated.core.jit.compiled import kernel
from belated.core.state import State, stored
from belated.core.steps import StepBatch
from belated.learners.auto.experts.additive import Additive, run_additive
from belated.learners.auto.experts.linear import Linear, run_linear
from belated.learners.auto.experts.neighbours import Neighbours, run_knn
from belated.learners.auto.experts.network import Network, NetworkScratch, run_network
from belated.learners.auto.experts.spreading import Spreading, run_spreading
from belated.learners.auto.experts.tree_fitting import TreeScratch
from belated.learners.auto.experts.trees import Trees, run_trees
from belated.learners.auto.workspace import ADDITIVE, LINEAR, NEIGHBOURS, NETWORK, TREES, Workspace


class Experts(State):
    is_active: BOOL = stored("is_active", NEIGHBOURS + 1)  # whether it runs, and is mixed in
    linear: Linear = stored("linear")
    additive: Additive = stored("additive")
    network: Network = stored("network")
    trees: Trees = stored("trees")
    neighbours: Neighbours = stored("neighbours")
    spreading: Spreading = stored("spreading")


@kernel
def run_parametric(
    experts: Experts, temp: NetworkScratch, batch: StepBatch, work: Workspace, until: int
) -> None:
    if experts.is_active[LINEAR]:
        run_linear(experts.linear, batch, work, until)
    if experts.is_active[ADDITIVE]:
        run_additive(experts.additive, batch, work, until)
    if experts.is_active[NETWORK]:
        run_network(experts.network, temp, batch, work, until)


@kernel
def run_nonparametric(
    experts: Experts, temp: TreeScratch, batch: StepBatch, work: Workspace, until: int
) -> None:
    if experts.is_active[TREES]:
        run_trees(experts.trees, temp, batch, work, until)
    if experts.neighbours.label.size > 0:  # it stores rows even while it does not vote
        run_knn(experts.neighbours, batch, work, until, experts.is_active[NEIGHBOURS])
    if experts.spreading.wins.size > 0:
        run_spreading(experts.spreading, batch, work, until)
