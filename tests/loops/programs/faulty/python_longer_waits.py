import time

for step in range(150):
    total = sum(range(50_000))
    time.sleep(step * 1e-4)  # expect: slowdown
