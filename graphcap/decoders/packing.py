"""The built-in decoders work on captions without padding: longest first, and step by step."""

from abc import abstractmethod
from collections.abc import Sequence

from torch import Tensor, nn

from graphcap.decoders.interface import Captions, Decoder, Memories, Memory
from graphcap.graph.indexing import rank_in_group
from graphcap.ops.cross_entropy import summed_cross_entropy


class PackedCaptions:
    """A *row* is a caption in sorted order. Step t holds a token of the first `sizes[t]` rows.

    Attributes:
        inputs: [tokens], the word before each token.
        targets: [tokens].
        row: [tokens], each token's row.
        position: [tokens], each token's step.
        caption: [tokens], its caption's place as given.
        sizes: The number of rows at each step.
        graph: [rows], the graph that each row describes.
        slot: [rows], its place among that graph's rows.
    """

    def __init__(self, captions: Captions) -> None:
        length, order = captions.length.sort(descending=True, stable=True)
        real = captions.mask[order].T
        self.position, self.row = real.nonzero().T
        self.sizes: list[int] = [size for size in real.sum(1).tolist() if size]
        self.caption, self.graph = order[self.row], captions.graph[order[: self.sizes[0]]]
        self.inputs = captions.inputs[self.caption, self.position]
        self.targets = captions.targets[self.caption, self.position]
        self.slot = rank_in_group(self.graph, length[: self.sizes[0]])


def widths(channels: int | Sequence[int]) -> list[int]:
    return [channels] if isinstance(channels, int) else list(channels)


def listed(memory: Memories) -> Sequence[Memory]:
    return [memory] if isinstance(memory, Memory) else memory


class PackedDecoder(Decoder):
    """It can attend to several memories, each of its own width."""

    output: nn.Linear
    sampled_words = 0
    """In training, estimate the softmax from the commonest so many words and as many others."""

    @abstractmethod
    def hidden_states(self, memories: Sequence[Memory], captions: PackedCaptions) -> Tensor:
        """[tokens, width]: for each token, the vector from which `output` predicts it."""

    def forward(self, memory: Memories, captions: Captions, label_smoothing: float = 0.0) -> Tensor:
        packed = PackedCaptions(captions)
        hidden = self.hidden_states(listed(memory), packed)
        sampled = self.sampled_words if self.training else 0
        return summed_cross_entropy(hidden, self.output, packed.targets, label_smoothing, sampled)

    def logits(self, memory: Memories, captions: Captions) -> Tensor:
        packed = PackedCaptions(captions)
        logits = self.output(self.hidden_states(listed(memory), packed))
        table = logits.new_zeros(*captions.inputs.shape, logits.size(1))
        return table.index_put((packed.caption, packed.position), logits)
