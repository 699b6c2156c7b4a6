"""Random graphs of what the passes join: moves among formulas, dense blocks, gates and norms."""

from random_graphs import Author, need


class Mover(Author):
    def moves(self):
        small = [self.reshape, self.transpose, self.rearrange, self.scale, self.combine]
        return [self.several(small)] * 4 + [self.split, self.dense_block, self.gate, self.skip]

    def several(self, moves):
        """In a row, so that nothing else reads what lies between."""

        def move(x):
            for _ in range(self.random.randint(2, 5)):
                x = self.random.choice(moves)(x)
            return x

        return move

    def scale(self, x):
        return self.node("scale", x, factor=self.random.choice([-0.5, 2]))

    def split(self, x):
        """As attention parts its queries, keys and values, but perhaps with a gap or an overlap."""
        axis = self.axis_of(x)
        count = self.random.randint(2, 4)
        size = x.shape[axis] // count
        need(size)
        starts = [k * size for k in range(count)]
        starts[-1] -= self.chance(0.2)
        self.random.shuffle(starts)
        parts = [self.node("slice", x, axis=axis, start=at, end=at + size) for at in starts]
        y = self.node("tanh", parts[0])
        for part in parts[1 : count - self.chance(0.2)]:
            y = self.node(self.random.choice(["add", "mul"]), y, self.scale(part))
        return y

    def dense_block(self, x):
        axis, pieces = self.axis_of(x) % x.rank, [x]
        for _ in range(self.random.randint(2, 5)):
            if self.chance(0.15):  # the same sizes, but not the same pieces
                pieces[self.random.randrange(len(pieces))] = pieces[-1]
            joined = self.node("concat", *pieces, axis=axis)
            piece = self.node("mean", self.node("tanh", joined), axes=[axis], keep=True)
            pieces += [piece] * self.random.choice([1, 1, 1, 2])
        return self.node("concat", *pieces, axis=axis)

    def gate(self, x):
        return self.node("mul", x, self.node("sigmoid", self.reduce(x, keep=True)))

    def skip(self, x):
        return self.node("add", x, self.activate(self.normalize_rows(x)))
