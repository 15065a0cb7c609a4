"""Write a stream of real sentence embeddings in which a new topic appears. See README.md."""

import argparse
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from huggingface_hub import hf_hub_download
from sklearn.linear_model import LogisticRegression
from tokenizers import Tokenizer

ENCODER = "Xenova/all-MiniLM-L6-v2"
START = pd.Timestamp("2026-03-02", tz="UTC")
DAYS, ONSET, PER_DAY, TRAINING = 24, 18, 1_000, 4_000
NEW_SHARE = 0.03
# WordNet's numbers for the files in which its lexicographers put each noun.
BODY, FOOD = 8, 13


def definitions(wordnet: Path) -> pd.DataFrame:
    lines = (wordnet / "data.noun").read_text().splitlines()
    entries = [line.split(" | ") for line in lines if not line.startswith(" ")]
    rows = [(int(head.split()[1]), gloss.split(";")[0].strip()) for head, gloss in entries]
    return pd.DataFrame(rows, columns=["topic", "sentence"]).drop_duplicates("sentence")


def embed(sentences: pd.Series) -> np.ndarray:
    """The mean of the tokens' vectors, at unit length."""
    tokenizer = Tokenizer.from_file(hf_hub_download(ENCODER, "tokenizer.json"))
    tokenizer.enable_padding()
    encoder = onnxruntime.InferenceSession(hf_hub_download(ENCODER, "onnx/model.onnx"))
    vectors = np.zeros((len(sentences), 384), np.float32)
    # Sentences of one length need little padding.
    for batch in np.array_split(np.argsort(sentences.str.len().to_numpy()), len(sentences) // 64):
        encoded = tokenizer.encode_batch(sentences.iloc[batch].tolist())
        ids = np.array([one.ids for one in encoded])
        mask = np.array([one.attention_mask for one in encoded])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        vectors[batch] = (encoder.run(None, inputs)[0] * mask[..., None]).sum(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def build(wordnet: Path, out: Path) -> None:
    random = np.random.default_rng(0)
    nouns = definitions(wordnet).sample(frac=1, random_state=random)
    usual, food = nouns[nouns["topic"] != FOOD], nouns[nouns["topic"] == FOOD]
    training, rows = usual[:TRAINING], usual[TRAINING : TRAINING + DAYS * PER_DAY].copy()
    day = np.sort(random.uniform(0, DAYS, len(rows)))
    is_new = (day >= ONSET) & (random.random(len(rows)) < NEW_SHARE)
    rows.loc[is_new] = food[: is_new.sum()].to_numpy()

    model = LogisticRegression(C=10).fit(embed(training["sentence"]), training["topic"] == BODY)
    vectors = embed(rows["sentence"])
    decisions = rows.assign(
        id=[f"d{number}" for number in range(len(rows))],
        ts=(START + pd.to_timedelta(day, "D")).floor("s"),
        score=model.predict_proba(vectors)[:, 1],
        text=list(vectors),
    )
    labels = decisions[["id"]].assign(
        ts=decisions["ts"] + pd.Timedelta(hours=6), label=(rows["topic"] == BODY).astype(int)
    )
    out.mkdir(parents=True, exist_ok=True)
    decisions.to_parquet(out / "decisions.parquet", index=False)
    labels.to_parquet(out / "labels.parquet", index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"))
    parser.add_argument("--out", type=Path, required=True)
    build(**vars(parser.parse_args()))
