"""A small transformer in PyTorch: `small_transformer.py train|f32|bf16|int8 [STEPS]`.

`train` runs training steps, and the others run inference in that precision.
"""

import sys
import warnings

import torch
from torch import nn
from torch.nn import functional

import flopline

WIDTH, HEADS, WORDS, LENGTH = 256, 4, 2048, 128


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.project, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        heads = self.project(self.norm(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(self.second_norm(x))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(3)))
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, words):
        return self.head(self.blocks(self.embed(words)))


def main(mode="train", steps="20"):
    torch.manual_seed(0)
    model, words = Transformer(), torch.randint(WORDS, (4, LENGTH + 1))
    if mode == "train":
        optimiser = torch.optim.AdamW(model.parameters())
    elif mode == "bf16":
        model = model.bfloat16()
    elif mode == "int8":
        with warnings.catch_warnings(action="ignore"):
            model = torch.ao.quantization.quantize_dynamic(model, {nn.Linear})

    def train():
        scores = model(words[:, :-1])
        loss = functional.cross_entropy(scores.flatten(0, 1), words[:, 1:].flatten())
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    @torch.inference_mode()
    def infer():
        model(words[:, :-1])

    step = train if mode == "train" else infer
    step()  # the first call also sets things up
    for _ in range(int(steps)):
        with flopline.region("step"):
            step()


if __name__ == "__main__":
    main(*sys.argv[1:])
