"""Topic forests: linking items to earlier ones, laying the trees out, and naming directions."""
