"""For `tl.map_query`: placing new cells among a reference's."""
