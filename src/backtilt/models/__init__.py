"""What is random: the processes that a problem is posed on."""
