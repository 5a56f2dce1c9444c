import random

from flopline.capture.sampling.address_space import AddressSpace, Mapping


def test_the_latest_mapping_of_each_address_wins():
    chance = random.Random(1)
    for _ in range(200):
        space, truth = AddressSpace(), {}
        for number in range(8):
            start, offset = chance.randrange(40), chance.randrange(100)
            end = start + chance.randrange(1, 20)
            space.add(Mapping(start, end, offset, f"/{number}"))
            truth |= {at: (f"/{number}", offset + at - start) for at in range(start, end)}
        for at in range(62):
            found = space.find(at)
            assert (found and (found.path, found.offset + at - found.start)) == truth.get(at)
