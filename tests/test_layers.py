"""Each fast path of the networks against its plain definition."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.parity.answers import answers, close, measure, scorer_for
from vbench.models import correlation, layers


@settings(max_examples=20)
@given(st.integers(8, 20), st.integers(8, 20), st.sampled_from([0.5, 5, 50]), st.integers(0, 99))
def test_correlation_in_bands_equals_the_stored_volume(height, width, reach, seed):
    torch.manual_seed(seed)
    source, target = torch.randn(2, 2, 8, height, width)
    places = correlation.cell_positions(source) + reach * torch.randn(2, 2, height, width)
    stored = correlation.Correlation(source, target, 3)(places)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(correlation, "MAX_STORED", 0)
        patch.setattr(correlation, "_CELLS_PER_BAND", 37)
        torch.testing.assert_close(correlation.Correlation(source, target, 3)(places), stored, atol=1e-4, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_attention_over_long_sequences_equals_torchs(dtype):
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 2, 2, 1100, 64).to(dtype)
    for bias in (None, torch.randn(2, 2, 1100, 1100)):
        expected = F.scaled_dot_product_attention(query.float(), key.float(), value.float(), bias)
        torch.testing.assert_close(layers.attend(query, key, value, bias).float(), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", ["background_consistency", "motion_smoothness"])
def test_the_kernels_of_other_processors_give_the_same_scores(monkeypatch, name):
    monkeypatch.setattr(layers, "_HAS_ONEDNN", False)
    expected = answers("rendered", name)
    close(measure(scorer_for(name), name, expected["videos"])[0][0].value, expected["score"])
