"""The baseline fine-tuning of Whisper tiny, on all cores: `plain_finetune.py TABLE EPOCHS`."""

import sys
from pathlib import Path

import librosa
import pandas as pd
import torch
from torch.utils.data import DataLoader, TensorDataset
from transformers import WhisperFeatureExtractor, WhisperForAudioClassification

NAME, RATE = "openai/whisper-tiny", 16_000

if __name__ == "__main__":
    table = pd.read_csv(sys.argv[1])
    signals = [librosa.load(Path(sys.argv[1]).parent / name, sr=RATE)[0] for name in table.filename]
    extractor = WhisperFeatureExtractor.from_pretrained(NAME)
    inputs = extractor(signals, sampling_rate=RATE, return_tensors="pt").input_features
    labels, train = torch.tensor(pd.factorize(table.label)[0]), torch.tensor(table.split == "train")
    network = WhisperForAudioClassification.from_pretrained(NAME, num_labels=table.label.nunique())
    optimiser = torch.optim.AdamW(network.train().parameters(), 5e-5)
    batches = DataLoader(TensorDataset(inputs[train], labels[train]), 16, shuffle=True)
    for _ in range(int(sys.argv[2])):
        for batch, batch_labels in batches:
            optimiser.zero_grad()
            network(batch, labels=batch_labels).loss.backward()
            optimiser.step()
    with torch.inference_mode():
        print((network.eval()(inputs[~train]).logits.argmax(1) == labels[~train]).float().mean())
