import torch

torch.set_num_threads(1)
weights, token = torch.randn(1024, 1024) / 32, torch.randn(4, 1024)
keys, outputs = torch.zeros(1, 1024), []
for _ in range(200):
    query = torch.tanh(token @ weights @ weights @ weights)
    keys = torch.cat([keys, query[:1]])  # expect: growing-state 4096 keys
    token = torch.softmax(query @ keys.T, 1) @ keys  # expect: leak 16384 outputs
    outputs.append(token)
