"""The interface of `conch.open_clip_custom`, on a one-block ViT-B/16 at 448 px."""

import timm
import torch

from histo_assets_tests.encoders.stand_ins.tokens import letter_tokenizer

get_tokenizer = letter_tokenizer


class Conch(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.visual = timm.create_model("vit_base_patch16_224", img_size=448, depth=1, num_classes=0)
        self.contrast = torch.nn.Linear(768, 512)
        self.text = torch.nn.EmbeddingBag(1000, 512)

    def encode_image(self, images, normalize=True, proj_contrast=True):
        latent = self.contrast(self.visual(images)) if proj_contrast else self.visual(images)[:, :512]
        return torch.nn.functional.normalize(latent) if normalize else latent

    def encode_text(self, text):
        assert text.shape[1] == 128
        return torch.nn.functional.normalize(self.text(text[:, :-1]))


def create_model_from_pretrained(model_cfg, checkpoint_path, return_transform=True):
    assert (model_cfg, return_transform) == ("conch_ViT-B-16", False)
    model = Conch()
    model.load_state_dict(torch.load(checkpoint_path), strict=False)
    return model
