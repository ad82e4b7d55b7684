"""Train a small PyTorch network to throw a ball at a target, through an adjit simulation.

The network sees the target and the wind, and picks the throw's velocity. It is never shown a good
throw: it learns from the gradient of the miss, through every step of a flight with air drag.
"""

import argparse

import torch

import adjit as wp

GRAVITY = wp.vec2(0.0, -9.81)
DRAG = 0.08
FLIGHT_SECONDS = 1.0
FLIGHT_STEPS = 100
SPEED_SCALE = 10.0
BATCH = 256
HIDDEN = 32


@wp.kernel
def fly(throws: wp.array[wp.vec2], winds: wp.array[float], steps: int, ends: wp.array[wp.vec2]):
    i = wp.tid()
    dt = FLIGHT_SECONDS / float(steps)
    position = wp.vec2()
    velocity = throws[i]
    for _ in range(steps):
        airflow = wp.vec2(winds[i], 0.0) - velocity
        velocity += dt * (GRAVITY + DRAG * wp.length(airflow) * airflow)
        position += dt * velocity
    ends[i] = position


@wp.torch_function
def simulate(throws: wp.array[wp.vec2], winds: wp.array[float]):
    """Takes tensors of shape (n, 2) and (n,), and gives where each ball ends up."""
    ends = wp.empty_like(throws)
    wp.launch(fly, len(throws), [throws, winds, FLIGHT_STEPS], [ends])
    return ends


def misses(network, device):
    """How far off the network is, in metres, for a batch of random targets and winds."""
    tasks = 2 * torch.rand(BATCH, 3, device=device) - 1
    targets = torch.stack([5 + 3 * tasks[:, 0], 1 + 2 * tasks[:, 1]], dim=1)
    winds = 4 * tasks[:, 2]
    return (simulate(SPEED_SCALE * network(tasks), winds) - targets).norm(dim=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--iterations", type=int, default=300)
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)  # The network is too small to gain from more.
    layers = torch.nn.Linear(3, HIDDEN), torch.nn.Tanh(), torch.nn.Linear(HIDDEN, 2)
    network = torch.nn.Sequential(*layers).to(options.device)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, options.iterations)

    first_miss = misses(network, options.device).mean().item()
    for _ in range(options.iterations):
        optimiser.zero_grad()
        misses(network, options.device).square().mean().backward()
        optimiser.step()
        schedule.step()
    last_miss = misses(network, options.device).mean().item()
    print(f"mean miss: {first_miss:.2f} m untrained, {last_miss:.3f} m trained")
    return first_miss, last_miss


if __name__ == "__main__":
    main()
