import base64

import numpy as np
import pytest

from evalreport.tracking.parameter_masking import ParameterMasker, is_harmless_parameter


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("learning_rate", "3e-05"),
        ("key_dim", "64"),
        ("configuration", "depth 12"),
        ("num_key_value_heads", "8"),
        ("pad_token", "[PAD]"),
        ("eos_token", "<|endoftext|>"),
        ("bos_token", "</s>"),
        ("pad_token_id", "0"),
        ("max_new_tokens", "128"),
        ("tokenizer", "bert-base-uncased"),
        ("use_auth_token", "True"),
        ("hub_token", "None"),
        ("hidden_layer_sizes", "(100,)"),
        ("betas", "[0.9, 0.999]"),
        ("optimizer", "AdamW"),
        ("activation", "LeakyReLU"),
        ("estimator", "HistGradientBoostingClassifier"),
        ("model", "random forest"),
        ("model", "Llama-3.1-8B"),
        ("backbone", "resnet50"),
        ("author", "team"),
    ],
)
def test_harmless_values_are_shown(name, value):
    assert ParameterMasker().mask_value(name, value) == value


@pytest.mark.parametrize(
    "name",
    [
        *["api_keys", "db_pw", "dbPass", "DBPASSWORD", "APIKey", "accesstoken", "hub.token", "pin"],
        *["client_secret_2", "key", "tokens", "aws_access_key_id", "basic_auth", "creds", "key1"],
    ],
)
@pytest.mark.parametrize("value", ["123456", "swordfish"])
def test_credential_names_mask_numbers_and_words(name, value):
    assert not is_harmless_parameter(name, value)


@pytest.mark.parametrize(
    "value",
    [
        "train.py --password x",
        "mysql -phunter2",
        "--password",
        "postgresql://user:ab/cd@db.example/name",
        "user:hunter2",
        "{'a': 'hunter2'}",
        "['user', 'hunter2']",
        "Bearer abc",
        "someone@example.org",
        "/home/someone/data.csv",
        "hf_abcdefghijklmnop",
        "3f2b8c1e-9a4d-4e7b-b6a1-0c5d2e8f7a93",
        "adam\nhunter2",
    ],
)
def test_other_values_are_masked_under_any_name(value):
    assert not is_harmless_parameter("setting", value)


def test_random_tokens_are_masked_under_any_name():
    rng = np.random.default_rng(0)
    secrets = [rng.bytes(size) for size in (15, 18, 24) for _ in range(200)]
    tokens = [secret.hex() for secret in secrets]
    tokens += [base64.urlsafe_b64encode(secret).decode() for secret in secrets]
    shown_count = sum(is_harmless_parameter("setting", token) for token in tokens)
    assert shown_count <= 0.005 * len(tokens)


def test_masks_distinguish_the_values_of_each_parameter():
    masker = ParameterMasker()
    parameters = [("uri", "a://b"), ("uri", "a://c"), ("uri", "a://b"), ("db_pw", "a://c")]
    masks = [masker.mask_value(*parameter) for parameter in parameters]
    assert masks == ["*** (1)", "*** (2)", "*** (1)", "*** (1)"]
