"""The record of every run of a gang or a single accelerator pod."""
