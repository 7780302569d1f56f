import itertools

import pytest
import torch

from linelens.core.targets import Target
from linelens.networks.agents import Agents
from linelens.networks.base import Batch, Blueprint
from linelens.networks.options import NetworkOptions
from linelens.networks.policy import paper_reward, paper_surrogate
from linelens.networks.team import PaperGRU, Team
from linelens.networks.uncut import Uncut, cut

TARGETS = (Target("state", ("bad", "ok"), ("ok",)),)


def blueprint(channels=1, **options):
    options = {"agents": 2, "moves": 2, "window": 8, "hidden": 6, "estimator": "paper"} | options
    return Blueprint(TARGETS, channels, (40, 40), NetworkOptions(**options))


def team(**options):
    torch.manual_seed(0)
    return Team(blueprint(**options)).double().eval()


def image(channels=1):
    return torch.randint(256, (1, 40, 40, channels), generator=torch.Generator().manual_seed(1), dtype=torch.uint8)


def gradient(value, module):
    parts = torch.autograd.grad(value, list(module.parameters()), materialize_grads=True, retain_graph=True)
    return torch.cat([part.flatten() for part in parts])


def test_gru_resets_before_the_weights():
    torch.manual_seed(0)
    gru, state, inputs = PaperGRU(3, 2), torch.randn(2), torch.randn(3)
    gates = torch.sigmoid(gru.gates.weight @ torch.cat([state, inputs]) + gru.gates.bias)
    update, reset = gates[:2], gates[2:]
    proposal = torch.tanh(gru.candidate.weight @ torch.cat([reset * state, inputs]) + gru.candidate.bias)
    assert torch.allclose(gru(state, inputs), (1 - update) * state + update * proposal, atol=1e-6)


def test_estimator_is_the_exact_gradient_over_all_trajectories():
    agents = team(moves=3)
    choices = torch.tensor(list(itertools.product(range(4), repeat=4))).reshape(-1, 2, 2)
    starts = torch.tensor([[[12, 12], [28, 4]]]).expand(len(choices), -1, -1)
    walk = agents(image().expand(len(choices), -1, -1, -1), starts, choices)
    reward = paper_reward(walk.outputs[:, :, -1].mean(1), torch.ones(len(choices), 1), TARGETS)
    chance = walk.log_chances.sum((1, 2)).exp()
    assert chance.sum().item() == pytest.approx(1)

    exact = gradient((chance * reward).sum(), agents)
    assert torch.allclose(gradient((chance.detach() * paper_surrogate(walk, reward)).sum(), agents), exact, atol=1e-12)
    for one_term in (reward, walk.log_chances.sum((1, 2)) * reward.detach()):
        assert not torch.allclose(gradient((chance.detach() * one_term).sum(), agents), exact, atol=1e-7)


def test_sampled_moves_follow_the_policy():
    agents = team(agents=1).train()
    with torch.no_grad():
        agents.policy[-1].bias.copy_(torch.tensor([2.0, 0, 1, -1]))
        walk = agents(image().expand(4000, -1, -1, -1), torch.full((4000, 1, 2), 20))
    went_up = walk.centres[:, 0, 1, 0] < 20
    assert went_up.double().mean().item() == pytest.approx(walk.log_chances[went_up][0].exp().item(), abs=0.03)


@pytest.mark.parametrize("attention", [False, True])
def test_an_agent_knows_only_its_own_windows_and_the_messages(attention):
    agents, starts = team(moves=3, attention=attention), torch.tensor([[[4, 4], [36, 36]]])
    choices = torch.tensor([[[1, 3], [0, 2]]])
    seen = [torch.zeros(1, 40, 40, 1, dtype=torch.bool) for _ in range(2)]
    plain = agents(image(), starts, choices)
    for mask, path in zip(seen, plain.windows(None)[0].long(), strict=True):
        for x, y, width, height, _ in path:
            mask[0, y : y + height, x : x + width] = True

    def first_agent(changed):
        return agents(torch.where(changed, 255 - image(), image()), starts, choices).outputs[0, 0]

    assert torch.equal(first_agent(~(seen[0] | seen[1])), plain.outputs[0, 0])
    assert torch.equal(first_agent(seen[1])[0], plain.outputs[0, 0, 0])
    assert not torch.equal(first_agent(seen[1])[-1], plain.outputs[0, 0, -1])
    torch.nn.init.zeros_(agents.speak[-1].weight)
    assert torch.equal(first_agent(seen[1]), first_agent(torch.tensor(False)))


def test_messages_are_averaged_over_the_others():
    agents, states = team(), torch.randn(1, 3, 12, dtype=torch.double)
    assert torch.allclose(agents.listen(states)[0, 0], agents.speak(states)[0, 1:].mean(0))
    assert not agents.listen(states[:, :1]).any()


def test_a_move_is_one_window_and_none_at_the_edge():
    starts, choices = torch.tensor([[[4, 20]] * 4]), torch.arange(4).reshape(1, 4, 1)
    assert team()(image(), starts, choices).centres[0, :, 1].tolist() == [[4, 20], [12, 20], [4, 12], [4, 28]]


def test_extensions_choose_step_length_and_window_shape():
    agents = team(step_lengths=True, window_shapes=True)
    count = len(agents.actions)
    walk = agents(image(), torch.full((1, count, 2), 20), torch.arange(count).reshape(1, -1, 1))
    assert set((walk.centres[0, :, 1] - 20).abs().sum(1).tolist()) == {0, 4, 8, 16}
    assert set(map(tuple, walk.sizes[0, :, 1].tolist())) == {(8, 8), (16, 16), (8, 16), (16, 8)}


def test_colour_windows_hold_the_right_pixels():
    windows = team(channels=3).observe(image(3), torch.tensor([[[10, 20]]]), torch.ones(1, 1, 2, dtype=torch.long))
    assert torch.equal(windows[0] * 64 + 128, image(3)[0, 6:14, 16:24].permute(2, 0, 1).double())


def test_uncut_stands_for_the_padded_and_flipped_batch():
    picture, lines = image()[0, :30], torch.arange(40).reshape(1, 5, 8)
    built = torch.cat([picture, picture.flip(0)[:10]]).flip(0, 1)[None]
    assert torch.equal(Uncut([picture], (1, 40, 40, 1), [(True, True)]).cut(lines, lines), cut(built, lines, lines))


@pytest.mark.parametrize("count", [1, 3])
def test_the_papers_loss_reaches_every_module(count):
    torch.manual_seed(0)
    network = Agents(blueprint(agents=count, trajectories=3, moves=3)).train()
    network.loss(Batch(image(), torch.ones(1, 1)), None).backward()
    silent = {name.split(".")[1] for name, parameter in network.named_parameters() if not parameter.grad.any()}
    assert silent == ({"speak"} if count == 1 else set())


@torch.no_grad()
def test_the_papers_agents_keep_a_draw_of_starts_that_serves_them_well():
    torch.manual_seed(0)
    network = Agents(blueprint()).eval()
    batch = Batch(torch.randint(256, (20, 40, 40, 1), dtype=torch.uint8), (torch.arange(20) % 2).float()[:, None])

    def reward():
        return paper_reward(network(batch.images).outputs, batch.labels, TARGETS).mean().item()

    network.settle([batch])
    kept, others = reward(), []
    for _ in range(20):
        network.starts.copy_(torch.randint(4, 37, (2, 2)))
        others.append(reward())
    assert kept > sorted(others)[14]
