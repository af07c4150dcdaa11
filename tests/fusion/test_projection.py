import torch

from ser_plugins.fusion.projection import Projection


def test_each_blocks_strongest_pattern_comes_first_at_unit_variance():
    torch.manual_seed(0)
    causes = torch.randn(300, 2)
    shared = causes.repeat_interleave(torch.tensor([512, 88]), dim=1)
    statistics = 7 + (shared + torch.randn(300, 600)) * (0.1 + 9 * torch.rand(600))
    embeddings = Projection.fit(statistics, clips=30)(statistics)
    assert embeddings.shape == (300, 2 * 3)
    torch.testing.assert_close(embeddings.std(0), torch.ones(6), atol=0.01, rtol=0)
    correlations = torch.cat([causes, embeddings[:, ::3]], dim=1).T.corrcoef()
    assert correlations.diagonal(2).abs().min() > 0.98
