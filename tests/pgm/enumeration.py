"""Small random networks, and their answers by writing out the whole joint table."""

from importlib.resources import files

import numpy as np

from pellucid.pgm import Network, Variable

FUEL_GAUGE = files("pellucid") / "demo" / "fuel-gauge.bif"


def random_network(seed, size=7, zeros=0.3, parents=3, states=(1, 4)):
    """Declared in a shuffled order, with zeros in its tables and some one-state variables."""
    random = np.random.default_rng(seed)
    sizes = random.integers(states[0], states[1] + 1, size)
    variables = []
    for child in range(size):
        above = random.permutation(child)[: random.integers(0, parents + 1)]
        table = random.random((*sizes[above], sizes[child])) + 0.01
        table[(random.random(table.shape) < zeros) & (table < table.max(-1, keepdims=True))] = 0
        table /= table.sum(-1, keepdims=True)
        labels = [f"s{state}" for state in range(sizes[child])]
        variables.append(Variable(f"v{child}", labels, [f"v{p}" for p in above], table))
    return Network([variables[place] for place in random.permutation(size)])


def random_findings(network, seed):
    """Keyword arguments with every kind of evidence. It can be impossible."""
    random = np.random.default_rng([seed, 1])
    findings = {"given": {}, "excluded": {}, "likelihoods": {}, "do": {}}
    for variable in network.variables:
        kind, state = random.integers(12), str(random.choice(variable.states))
        if kind < 2:
            findings["given"][variable.name] = state
        elif kind == 2 and len(variable.states) > 1:
            findings["excluded"][variable.name] = [state]
        elif kind == 3:
            findings["do"][variable.name] = state
        if kind in (1, 2, 4):
            weights = 3 * random.random(len(variable.states))
            findings["likelihoods"][variable.name] = dict(
                zip(variable.states, weights, strict=True)
            )
    return findings


def whole_joint(network, given=(), excluded=(), likelihoods=(), do=()):
    """P(all variables, evidence), with an axis for each variable."""
    operands = []
    for axis, variable in enumerate(network.variables):
        name, states = variable.name, np.array(variable.states)
        if name in do:
            operands += [(states == do[name]) * 1.0, [axis]]
        else:
            operands += [variable.table, [*network.parents[axis], axis]]
        if name in given:
            operands += [states == given[name], [axis]]
        if name in excluded:
            operands += [~np.isin(states, excluded[name]), [axis]]
        if name in likelihoods:
            operands += [np.array([likelihoods[name][state] for state in states]), [axis]]
    return np.einsum(*operands, range(len(network)))


def summed_to(network, joint, names):
    """The normalised table over `names`, in that order."""
    axes = [network.index(name) for name in names]
    return np.einsum(joint, range(joint.ndim), axes) / joint.sum()


def chain(length, stay=0.7):
    states, step = ("a", "b"), [[stay, 1 - stay], [1 - stay, stay]]
    links = [Variable(f"x{i}", states, [f"x{i - 1}"], step) for i in range(1, length)]
    return Network([Variable("x0", states, [], [0.5, 0.5]), *links])


def grid(side, seed=0):
    """Its tables are tiny, and exact inference on it needs about 2**side entries."""
    random, variables = np.random.default_rng(seed), []
    for row, column in np.ndindex(side, side):
        above = [f"g{r}_{c}" for r, c in ((row - 1, column), (row, column - 1)) if min(r, c) >= 0]
        table = random.dirichlet([2, 2], 2 ** len(above))
        variables.append(Variable(f"g{row}_{column}", ("a", "b"), above, table))
    return Network(variables)
