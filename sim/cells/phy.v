// A gigabit PHY as the FPGA's pins see it. Its other side is RGMII with ideal timing: the data
// there changes just after the edge before the one that takes it.
`timescale 1ns / 1ps

module phy #(
    // What the FPGA must add on this board to put each clock edge in the middle of its data.
    parameter real TX_DELAY_NS = 0,
    parameter real RX_DELAY_NS = 0
) (
    input in_reset,
    // Link, speed (two bits) and duplex, from bit 0 up.
    input [3:0] status,
    input wire_rx_clk, wire_rx_ctl,
    input [3:0] wire_rx_data,
    output reg wire_tx_clk = 0,
    output wire_tx_ctl,
    output [3:0] wire_tx_data,

    output reg rx_clk = 0, rx_ctl = 0,
    output reg [3:0] rx_data = 0,
    input tx_clk, tx_ctl,
    input [3:0] tx_data
);
  // RGMII 2.0: a sender gives 1.2 ns of set-up and of hold time, and a receiver needs 1.0 ns.
  localparam real BIT_NS = 4, GIVEN_NS = 1.2, NEEDED_NS = 1.0;
  localparam real UNSETTLED_NS = BIT_NS / 2 - GIVEN_NS;

  wire [4:0] received = in_reset ? 5'b0 : wire_rx_ctl ? {1'b1, wire_rx_data} : {1'b0, status};
  always @(wire_rx_clk) rx_clk <= #(RX_DELAY_NS) wire_rx_clk && !in_reset;
  always @(received) begin
    {rx_ctl, rx_data} <= #(BIT_NS / 2 - UNSETTLED_NS) 5'bx;
    {rx_ctl, rx_data} <= #(BIT_NS / 2 + UNSETTLED_NS) received;
  end

  always @(tx_clk) wire_tx_clk <= #(BIT_NS / 2 - TX_DELAY_NS) tx_clk === 1'b1;
  assign {wire_tx_ctl, wire_tx_data} = in_reset || tx_ctl === 1'bx ? 5'b0 : {tx_ctl, tx_data};

  real data_changed = -BIT_NS, clock_changed = -BIT_NS;
  always @(tx_ctl or tx_data) begin
    data_changed = $realtime;
    if (tx_ctl && data_changed - clock_changed < NEEDED_NS)
      $fatal(1, "TX skew: the PHY got %.2f ns of hold time", data_changed - clock_changed);
  end
  always @(wire_tx_clk) begin
    clock_changed = $realtime;
    if (tx_ctl && clock_changed - data_changed < NEEDED_NS)
      $fatal(1, "TX skew: the PHY got %.2f ns of set-up time", clock_changed - data_changed);
  end
endmodule
