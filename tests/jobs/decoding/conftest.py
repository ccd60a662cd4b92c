import pytest
import torch

from tutti.jobs.data.settings import VocabularySettings
from tutti.jobs.data.vocabulary import Vocabulary
from tutti.jobs.models.member import Member, build_network
from tutti.jobs.models.settings import Card, Shape

SOURCES = ["a dog runs", "two men sit on a bench", "a cat", "the small dog sits on the grass and a cat runs", "men"]
TARGETS = ["ein Hund rennt", "zwei Männer sitzen auf einer Bank", "eine Katze", "der kleine Hund sitzt im Gras"]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


@pytest.fixture(params=DEVICES)
def device(request):
    return torch.device(request.param)


@pytest.fixture
def sources():
    return SOURCES


@pytest.fixture(scope="session")
def make_member():
    """Untrained members, whose distributions are sharp, depend on the whole prefix, and often end."""
    vocabulary = Vocabulary.learn(SOURCES * 5, TARGETS * 5, ("en", "de"), VocabularySettings(size=310))

    def make(seed=0, device="cpu", direction="left-to-right", **changes):
        torch.manual_seed(seed)
        sizes = {"encoder_layers": 1, "decoder_layers": 2, "width": 32, "heads": 2, "feed_forward": 40}
        shape = Shape(target_size=vocabulary.target.size, **sizes | changes)
        network = build_network(shape)
        with torch.no_grad():
            network.output_weight.normal_(std=0.05)
            network.output_weight[:261] *= 0.1  # Bytes would spell different candidates alike.
            norm = network.norm if shape.architecture == "rnnsearch" else network.decoder_norm
            norm.weight *= 8
            norm.bias[0], network.output_weight[:, 0] = 10, 0
            network.output_weight[2, 0], network.output_weight[261:, 0] = 1.3, 1
        card = Card(shape=shape, direction=direction, source_length=30, target_length=30)
        return Member(network.to(device).eval(), card, vocabulary)

    return make
