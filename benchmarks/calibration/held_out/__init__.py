"""Problems kept unseen while the solver is tuned, so that they test it fairly afterwards."""
