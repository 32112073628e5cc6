"""timm or transformers saves a small random model of each family, and answers some image files.

    python hub_models.py FOLDER timm|transformers

FOLDER gets `photos`, and for each model a folder and NAME.npz with its `pixels` and `logits`.
"""

import os
import sys
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"

import numpy as np
import torch
from PIL import Image

CLASSES = ["ant", "bee", "cat", "dog", "eel"]
PHOTO_SIZES = [(333, 500), (487, 290), (240, 320), (301, 301), (151, 402)]

SMALL = {"input_size": (3, 64, 64)}
VIT = {"img_size": 64, "depth": 2}
# For each name: the architecture, its arguments, and what is changed of its way of feeding.
TIMM = {
    "resnet": ("resnet18", {}, SMALL),
    "resnet_d": ("resnet10t", {}, SMALL),
    "convnext": ("convnext_atto", {}, SMALL),
    "efficientnet": ("efficientnet_b0", {}, SMALL),
    "tf_efficientnet": ("tf_efficientnet_b0", {}, SMALL),
    "mobilenetv3": ("mobilenetv3_small_100", {}, SMALL),
    "regnet": ("regnety_002", {}, SMALL),
    "densenet": ("densenet121", {}, SMALL),
    "vit": ("vit_tiny_patch16_224", VIT, {}),
    "deit": ("deit_tiny_distilled_patch16_224", VIT, {}),
    "swin": ("swin_tiny_patch4_window7_224", {"embed_dim": 24, "depths": (2, 2, 1, 1)}, {}),
    "maxvit": ("maxvit_pico_rw_256", {"img_size": 64}, {}),
    "beit": ("beit_base_patch16_224", VIT | {"embed_dim": 48}, {}),
    "eva": ("eva02_tiny_patch14_224", {"img_size": 56, "depth": 2}, {}),
    "hgnetv2": ("hgnetv2_b0", {}, SMALL),
    "inception": ("inception_v3", {}, {"input_size": (3, 107, 107)}),
    "squash": ("test_convnext", {}, SMALL | {"crop_mode": "squash", "crop_pct": 0.9}),
    "border": ("test_convnext", {}, SMALL | {"crop_mode": "border", "crop_pct": 0.9}),
    "enlarged": ("test_convnext", {}, SMALL | {"crop_pct": 1.15}),
    "oblong": ("test_convnext", {}, {"input_size": (3, 48, 80)}),
}

ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
ENCODER |= {"intermediate_size": 48, "image_size": 64, "patch_size": 16}
STAGES = {"hidden_sizes": [8, 16, 24, 32], "depths": [1, 1, 1, 1]}
SWIN = {"image_size": 64, "embed_dim": 16, "depths": [2, 2], "num_heads": [2, 2], "window_size": 4}
SQUARE = {"size": {"height": 64, "width": 64}}
CROP = {"crop_size": {"height": 64, "width": 64}, "do_center_crop": True}
EDGE = {"size": {"shortest_edge": 64}}
EDGE_AND_CROP = CROP | {"size": {"shortest_edge": 75}}
# For each name: the model's class, its config, the processor's class, and its settings.
TRANSFORMERS = {
    "resnet": ("ResNet", STAGES | {"embedding_size": 8}, "ConvNext", EDGE),
    "vit": ("ViT", ENCODER, "ViT", SQUARE),
    "deit": ("DeiT", ENCODER, "DeiT", CROP | {"size": {"height": 75, "width": 75}}),
    "deit_teacher": ("DeiTForImageClassificationWithTeacher", ENCODER, "DeiT", CROP | SQUARE),
    "swin": ("Swin", SWIN, "ViT", SQUARE | {"resample": 3}),
    "swinv2": ("Swinv2", SWIN, "ViT", SQUARE),
    "convnext": ("ConvNext", STAGES, "ConvNext", {"size": {"shortest_edge": 384}}),
    "convnextv2": ("ConvNextV2", STAGES, "ConvNext", EDGE | {"crop_pct": 0.9}),
    "beit": ("Beit", ENCODER, "Beit", SQUARE | {"do_center_crop": False}),
    "mobilenet_v2": ("MobileNetV2", {"depth_multiplier": 0.35}, "MobileNetV2", EDGE_AND_CROP),
    "mobilevit": ("MobileViT", {"hidden_sizes": [16, 24, 32]}, "MobileViT", EDGE_AND_CROP),
    "efficientnet": (
        "EfficientNet",
        {"width_coefficient": 0.25, "depth_coefficient": 0.25, "hidden_dim": 320},
        "EfficientNet",
        SQUARE | {"resample": 0, "image_std": [0.47, 0.48, 0.46]},
    ),
    "regnet": ("RegNet", STAGES | {"embedding_size": 8, "groups_width": 8}, "ConvNext", EDGE),
    "dinov2": ("Dinov2", ENCODER, "Bit", EDGE_AND_CROP),
    "segformer": ("Segformer", {"depths": [1, 1, 1, 1]}, "Segformer", SQUARE),
    "siglip": ("Siglip", {"vision_config": ENCODER}, "Siglip", SQUARE),
    "poolformer": ("PoolFormer", STAGES, "PoolFormer", EDGE | CROP),
    "levit": ("Levit", {"image_size": 64, "depths": [1, 1, 1]}, "Levit", EDGE | CROP),
    "timm_wrapper": None,
}


def write_photos(folder):
    """Blobs of colour with fine detail, which a shift of one pixel changes."""
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    for number, (height, width) in enumerate(PHOTO_SIZES):
        coarse = random.integers(0, 100, (14, 14, 3)) + random.integers(30, 125, 3)
        pixels = np.asarray(Image.fromarray(np.uint8(coarse)).resize((width, height)))
        pixels = pixels + random.normal(0, 6, pixels.shape)
        Image.fromarray(np.uint8(pixels.clip(0, 255))).save(folder / f"{number}.jpg", quality=95)
    return [Image.open(file) for file in sorted(folder.iterdir())]


def randomise(model, pixels):
    """Leaves no layer neutral, and gives batch norm statistics that keep the images apart."""
    for name, weight in model.named_parameters():
        if weight.ndim > 1 and name.endswith("weight"):
            weight.normal_(0, weight[0].numel() ** -0.5)
        elif name.endswith("bias"):
            weight.normal_(0.1, 0.1)
        elif weight.ndim == 1:
            weight.uniform_(0.5, 1)
    for part in model.eval().modules():
        if isinstance(part, torch.nn.modules.batchnorm._BatchNorm):
            part.train().momentum = 1.0
    model(torch.cat([pixels, pixels.flip(1), pixels.flip(2), -pixels.flip(3)]))
    model.eval()


def save_timm(name, folder, photos):
    import timm
    from timm.models._hub import save_for_hf

    architecture, arguments, feeding = TIMM[name]
    model = timm.create_model(architecture, num_classes=len(CLASSES), **arguments)
    data = timm.data.resolve_input_data_config(model, feeding)
    randomise(model, torch.stack(list(map(timm.data.create_transform(**data), photos))))
    names = dict(enumerate(CLASSES)) if name == "mobilenetv3" else CLASSES
    save_for_hf(model, folder, {"label_names": names}, safe_serialization=True, data_config=data)


def ask_timm(folder, photos):
    import timm

    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    pixels = torch.stack(list(map(transform, photos)))
    return pixels, model(pixels)


def save_transformers(name, folder, photos):
    import transformers

    labels = {"id2label": dict(enumerate(CLASSES))}
    if name == "timm_wrapper":
        return save_wrapped(folder, photos, labels)
    family, config, processor, settings = TRANSFORMERS[name]
    kind = getattr(
        transformers, family if "Teacher" in family else f"{family}ForImageClassification"
    )
    model = kind(kind.config_class(**config, **labels))
    processor = getattr(transformers, f"{processor}ImageProcessor")(**settings)
    randomise(model, processor(photos, return_tensors="pt").pixel_values)
    model.save_pretrained(folder, max_shard_size="50KB" if name == "swinv2" else "1GB")
    return processor.save_pretrained(folder)


def save_wrapped(folder, photos, labels):
    """As one fine-tunes a model of timm with transformers."""
    import timm
    import transformers
    from timm.models._hub import save_for_hf

    source = folder.with_name("pretrained")
    save_for_hf(timm.create_model("test_convnext"), source, safe_serialization=True)
    # The hub's configs have no model_args, and transformers fails on num_classes among them.
    model = transformers.AutoModelForImageClassification.from_pretrained(
        source, num_labels=len(CLASSES), ignore_mismatched_sizes=True, model_args=None, **labels
    )
    processor = transformers.AutoImageProcessor.from_pretrained(source)
    randomise(model, processor(photos, return_tensors="pt").pixel_values)
    model.save_pretrained(folder)


def ask_transformers(folder, photos):
    import transformers

    model = transformers.AutoModelForImageClassification.from_pretrained(folder)
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    pixels = processor(photos, return_tensors="pt").pixel_values
    return pixels, model(pixels).logits


def main(folder, library):
    torch.set_grad_enabled(False)
    photos = write_photos(folder / "photos")
    names, save, ask = {
        "timm": (TIMM, save_timm, ask_timm),
        "transformers": (TRANSFORMERS, save_transformers, ask_transformers),
    }[library]
    for name in names:
        if not (folder / f"{name}.npz").exists():
            torch.manual_seed(0)
            save(name, folder / name, photos)
            pixels, logits = ask(folder / name, photos)
            np.savez(folder / f"{name}.npz", pixels=pixels, logits=logits)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
