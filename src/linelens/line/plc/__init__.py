"""One PLC handshake, served over Modbus TCP and OPC UA."""
