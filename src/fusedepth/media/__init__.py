"""Images, video, ROS messages and colour maps."""
