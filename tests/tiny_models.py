"""The real architectures, small and random."""


def save_all(folder):
    import torch
    import transformers as t

    torch.manual_seed(0)
    small = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    t.Dinov2Model(t.Dinov2Config(**small, image_size=56, patch_size=14)).save_pretrained(
        folder / "dino"
    )

    prompts = {"hidden_size": 32, "image_size": 128}
    decoder = {
        "hidden_size": 32,
        "mlp_dim": 32,
        "num_attention_heads": 2,
        "iou_head_hidden_dim": 16,
    }
    vision = small | {
        "output_channels": 32,
        "image_size": 128,
        "mlp_dim": 32,
        "num_pos_feats": 16,
        "window_size": 4,
        "global_attn_indexes": [1],
        "initializer_range": 0.02,
    }
    config = t.SamConfig(
        vision_config=vision, prompt_encoder_config=prompts, mask_decoder_config=decoder
    )
    t.SamModel(config).save_pretrained(folder / "sam")

    backbone = t.Sam2HieraDetConfig(
        hidden_size=8,
        blocks_per_stage=[1, 1, 2, 1],
        embed_dim_per_stage=[8, 16, 32, 64],
        num_attention_heads_per_stage=[1, 1, 1, 1],
        global_attention_blocks=[3],
    )
    vision = t.Sam2VisionConfig(
        backbone_config=backbone,
        backbone_channel_list=[64, 32, 16, 8],
        backbone_feature_sizes=[[32, 32], [16, 16], [8, 8]],
        fpn_hidden_size=32,
    )
    config = t.Sam2Config(
        vision_config=vision, prompt_encoder_config=prompts, mask_decoder_config=decoder
    )
    t.Sam2Model(config).save_pretrained(folder / "sam2")

    # int8 leaves layers with fewer than 256 inputs as they are.
    wide = small | {"hidden_size": 256, "mlp_ratio": 1}
    t.Dinov2Model(t.Dinov2Config(**wide, image_size=56, patch_size=14)).save_pretrained(
        folder / "wide-dino"
    )
    return folder
