"""The slow and obvious way to score an answer, which the quick one must equal."""

import torch


@torch.no_grad()
def plain_score(model, prompt, answer):
    """One pass for one answer, through the model's own loss."""
    if model.config.is_encoder_decoder:
        ids, labels = prompt, answer
    else:
        ids, labels = prompt + answer, [-100] * len(prompt) + answer
    loss = model(input_ids=torch.tensor([ids]), labels=torch.tensor([labels])).loss
    return -float(loss) * len(answer)
