"""The programs in the stand-in images. They import `standins.wire` and `standins.lifecycle` there."""
