"""Writes long and high-resolution clips from short ones."""

import av
import cv2
import numpy as np

from talkprint.media import Sound, VideoFrame, read, write_video

LOOP_SECONDS = 3.1  # just over the duration of a clip of grid


def write_looped_clip(source, path, repeat_count):
    """Repeat the packets of `source` without re-encoding, and return `path`."""
    with av.open(source) as original, av.open(path, "w") as output:
        streams = {s.index: output.add_stream_from_template(s) for s in original.streams}
        packets = [packet for packet in original.demux() if packet.size]
        for repetition in range(repeat_count):
            for packet in packets:
                offset = repetition * round(LOOP_SECONDS / packet.time_base)
                copy = av.Packet(bytes(packet))
                copy.stream, copy.time_base = streams[packet.stream.index], packet.time_base
                copy.pts, copy.dts = packet.pts + offset, packet.dts + offset
                copy.is_keyframe = packet.is_keyframe
                output.mux(copy)
    return path


def write_1080p60_clip(source, path):
    """Upscale a 25 fps clip of grid, adding sensor noise for a realistic bit rate."""
    events = list(read(source))
    audio = np.concatenate([event.samples for event in events if isinstance(event, Sound)])
    source_frames = [event for event in events if isinstance(event, VideoFrame)]
    noise = np.random.default_rng(0).integers(4, size=(1140, 1920, 3), dtype=np.uint8)
    images = (source_frames[i * 25 // 60].rgb() for i in range(len(source_frames) * 60 // 25))
    frames = (
        cv2.add(cv2.resize(image[85:490], (1920, 1080)), noise[index % 60 :][:1080])
        for index, image in enumerate(images)
    )
    write_video(path, frames, 60, audio)
    return path
