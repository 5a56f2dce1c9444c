import torch

torch.set_num_threads(1)
weights = torch.randn(50_000, requires_grad=True)
log = {"fit": [], "held_out": []}


def never_called(score):
    log["held_out"].append(score)


for step in range(300):
    fit = torch.sin(weights).sum()
    log["fit"].append(fit.item())
    score = torch.tanh(weights).sum()  # its graph saves 200,000 bytes
    if step < 0:
        log["held_out"].append(score)
    log["held_out"].append(score.item())
    log["held_out"].append(score)  # expect: leak 200000 log['held_out']
