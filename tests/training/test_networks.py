"""What PyTorch trains is what our kernels run. It needs the `networks` extra."""

import numpy as np
import pytest

from facetrail.align.networks import Network


@pytest.mark.parametrize("padded", [False, True])
def test_an_exported_network_gives_the_outputs_of_the_trained_one(padded):
    torch = pytest.importorskip("torch")
    from facetrail_training.networks import Model

    torch.manual_seed(0)
    model = Model(((16, 3, 1), (32, 3, 2)), 5, padded, shared=True)
    torch.nn.init.normal_(model.common)
    pixels = torch.rand(8, 40, 48) * 127
    offset = 0 if padded else 64
    model((pixels - offset) / 20)  # so that the normalisation has learned something
    network = Network(model.export(offset, 1 / 20))
    found = network(np.pad(pixels[0].numpy(), network.padding)[..., None])
    assert found[..., :5] == pytest.approx(model.eval()((pixels - offset) / 20)[0].detach().numpy(), abs=1e-3)
