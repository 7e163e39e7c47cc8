"""Trains a small model, saves it after each epoch, and keeps the last two files."""

import glob
import os
import time

import torch

torch.manual_seed(1)
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1))
inputs = torch.randn(512, 64)
os.mkdir("saved")
for epoch in range(40):
    loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
    model.zero_grad()
    loss.backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= 0.01 * weight.grad
    torch.save(model.state_dict(), "saved/next.tmp")
    os.replace("saved/next.tmp", f"saved/epoch{epoch:02}.pt")
    for old in sorted(glob.glob("saved/*.pt"))[:-2]:
        os.remove(old)
    with open("loss.csv", "a") as log:
        print(epoch, loss.item(), sep=",", file=log)
    time.sleep(0.02)
