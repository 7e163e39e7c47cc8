"""train.py DATA MODEL EPOCHS: one rank of the training. Rank 0 logs, and keeps the weights in MODEL."""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
from model import load_shards, make_network
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset, DistributedSampler


class JitteredPoints(Dataset):
    """The noise comes from each worker's own generator, so the weights depend on the workers' state too."""

    def __init__(self, folder: Path) -> None:
        self.points, self.labels = load_shards(folder, "train-*")

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        return self.points[index] + torch.randn_like(self.points[index]), self.labels[index]


def record_epoch(folder: Path, network: torch.nn.Module, line: str) -> None:
    folder.mkdir(exist_ok=True)
    torch.save(network.state_dict(), folder / "weights.new")
    (folder / "weights.new").rename(folder / "weights.pt")
    with open(folder / "history.txt", "a") as history:
        print(line, file=history)
    print(line, flush=True)


def main(data: Path, folder: Path, epochs: int) -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    network = DistributedDataParallel(make_network())
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-4)
    points = JitteredPoints(data)
    sampler: DistributedSampler = DistributedSampler(points)
    # The workers are forked afresh for each epoch.
    loader = DataLoader(points, batch_size=32, sampler=sampler, num_workers=2)
    for epoch in range(epochs):
        sampler.set_epoch(epoch)
        total = torch.zeros(())
        for batch, labels in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(network(batch), labels)
            loss.backward()
            optimizer.step()
            total += loss.detach()
        dist.all_reduce(total)
        if dist.get_rank() == 0:
            mean = total.item() / len(loader) / dist.get_world_size()
            record_epoch(folder, network.module, f"epoch {epoch}: loss {mean:.9f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
