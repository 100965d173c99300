"""Trains ChainerRL's Double DQN to walk to the end of a corridor, and prints its returns before and after."""

import json

import chainerrl
import gym
import numpy as np

import chainer

LENGTH = 6


class Corridor(gym.Env):
    """The way forward is action 0 in even cells and action 1 in odd ones. The other action ends the episode."""

    observation_space = gym.spaces.Box(0, 1, (LENGTH + 1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def observe(self):
        return np.eye(LENGTH + 1, dtype=np.float32)[self.cell]

    def reset(self):
        self.cell = 0
        return self.observe()

    def step(self, action):
        forward = bool(action == self.cell % 2)
        self.cell += forward
        return self.observe(), float(forward), not forward or self.cell == LENGTH, {}


def make_agent():
    q = chainerrl.q_functions.FCStateQFunctionWithDiscreteAction(LENGTH + 1, 2, n_hidden_channels=32, n_hidden_layers=1)
    return chainerrl.agents.DoubleDQN(
        q,
        chainer.optimizers.Adam(0.01).setup(q),
        chainerrl.replay_buffer.ReplayBuffer(1000),
        gamma=0.9,
        explorer=chainerrl.explorers.ConstantEpsilonGreedy(0.3, lambda: np.random.randint(2)),
        replay_start_size=32,
        target_update_interval=20,
    )


def score(agent):
    return chainerrl.experiments.eval_performance(Corridor(), agent, n_steps=None, n_episodes=2)["mean"]


chainerrl.misc.set_random_seed(0)
agent, loaded = make_agent(), make_agent()
before = score(agent)
chainerrl.experiments.train_agent_with_evaluation(
    agent, Corridor(), steps=600, eval_n_steps=None, eval_n_episodes=2, eval_interval=200, outdir="result"
)
agent.save("agent")
loaded.load("agent")
value = loaded.model(Corridor().reset()[None]).max.item()
print(json.dumps({"before": before, "after": score(agent), "loaded": score(loaded), "value": value}))
