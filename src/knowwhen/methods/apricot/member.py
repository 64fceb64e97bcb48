from knowwhen.methods.apricot.joint import JointScorer as JointScorer  # FORWARD
