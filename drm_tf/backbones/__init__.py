"""Backbones turn images into feature maps. Subclass `Backbone` to add one."""

from drm_tf.backbones.base import Backbone
from drm_tf.backbones.resnet import ResNet
from drm_tf.backbones.xclip import XClip

__all__ = ["Backbone", "ResNet", "XClip"]
