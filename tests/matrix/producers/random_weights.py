"""What the producers of PyTorch models share."""

import torch


def depending_on(images, module):
    """Returns the module for evaluation, with weights whose scores tell these images apart."""
    for part in module.modules():
        if isinstance(part, torch.nn.BatchNorm2d):
            part.momentum = 1.0  # it takes these images' statistics
        if isinstance(part, torch.nn.Linear):
            torch.nn.init.normal_(part.weight, std=part.in_features**-0.5)
    with torch.no_grad():
        module.train()(images)
    return module.eval()
