"""The ROS 2 node. It takes rclpy from the user's own ROS."""
