# The fine-tuning in docs/encoders.md, and the frozen encoder beside it. Give `dataset` and `run`.
studies:
  frozen:
    systems:
      frozen: { features: [whisper-tiny], model: ridge }
  finetune:
    systems:
      finetuned:
        features: [whisper-tiny]
        model: finetune
        params: { frozen_layers: 2, max_epochs: 4 }
