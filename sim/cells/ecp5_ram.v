// The ECP5's block RAM, which Yosys knows only as a black box.
`timescale 1ns / 1ps

module DP16KD (
    input CLKA, CEA, OCEA, WEA, RSTA, CSA2, CSA1, CSA0, ADA13, ADA12, ADA11, ADA10, ADA9, ADA8,
        ADA7, ADA6, ADA5, ADA4, ADA3, ADA2, ADA1, ADA0, DIA17, DIA16, DIA15, DIA14, DIA13, DIA12,
        DIA11, DIA10, DIA9, DIA8, DIA7, DIA6, DIA5, DIA4, DIA3, DIA2, DIA1, DIA0,
    input CLKB, CEB, OCEB, WEB, RSTB, CSB2, CSB1, CSB0, ADB13, ADB12, ADB11, ADB10, ADB9, ADB8,
        ADB7, ADB6, ADB5, ADB4, ADB3, ADB2, ADB1, ADB0, DIB17, DIB16, DIB15, DIB14, DIB13, DIB12,
        DIB11, DIB10, DIB9, DIB8, DIB7, DIB6, DIB5, DIB4, DIB3, DIB2, DIB1, DIB0,
    output DOA17, DOA16, DOA15, DOA14, DOA13, DOA12, DOA11, DOA10, DOA9, DOA8, DOA7, DOA6, DOA5,
        DOA4, DOA3, DOA2, DOA1, DOA0, DOB17, DOB16, DOB15, DOB14, DOB13, DOB12, DOB11, DOB10, DOB9,
        DOB8, DOB7, DOB6, DOB5, DOB4, DOB3, DOB2, DOB1, DOB0
);
  parameter DATA_WIDTH_A = 18, DATA_WIDTH_B = 18;
  parameter REGMODE_A = "NOREG", REGMODE_B = "NOREG";
  parameter WRITEMODE_A = "NORMAL", WRITEMODE_B = "NORMAL";
  parameter CSDECODE_A = "0b000", CSDECODE_B = "0b000";
  parameter CLKAMUX = "CLKA", CLKBMUX = "CLKB";
  parameter RESETMODE = "SYNC", ASYNC_RESET_RELEASE = "SYNC", GSR = "ENABLED";
  parameter [319:0] INITVAL_00 = 0, INITVAL_01 = 0, INITVAL_02 = 0, INITVAL_03 = 0, INITVAL_04 = 0,
        INITVAL_05 = 0, INITVAL_06 = 0, INITVAL_07 = 0, INITVAL_08 = 0, INITVAL_09 = 0,
        INITVAL_0A = 0, INITVAL_0B = 0, INITVAL_0C = 0, INITVAL_0D = 0, INITVAL_0E = 0,
        INITVAL_0F = 0, INITVAL_10 = 0, INITVAL_11 = 0, INITVAL_12 = 0, INITVAL_13 = 0,
        INITVAL_14 = 0, INITVAL_15 = 0, INITVAL_16 = 0, INITVAL_17 = 0, INITVAL_18 = 0,
        INITVAL_19 = 0, INITVAL_1A = 0, INITVAL_1B = 0, INITVAL_1C = 0, INITVAL_1D = 0,
        INITVAL_1E = 0, INITVAL_1F = 0, INITVAL_20 = 0, INITVAL_21 = 0, INITVAL_22 = 0,
        INITVAL_23 = 0, INITVAL_24 = 0, INITVAL_25 = 0, INITVAL_26 = 0, INITVAL_27 = 0,
        INITVAL_28 = 0, INITVAL_29 = 0, INITVAL_2A = 0, INITVAL_2B = 0, INITVAL_2C = 0,
        INITVAL_2D = 0, INITVAL_2E = 0, INITVAL_2F = 0, INITVAL_30 = 0, INITVAL_31 = 0,
        INITVAL_32 = 0, INITVAL_33 = 0, INITVAL_34 = 0, INITVAL_35 = 0, INITVAL_36 = 0,
        INITVAL_37 = 0, INITVAL_38 = 0, INITVAL_39 = 0, INITVAL_3A = 0, INITVAL_3B = 0,
        INITVAL_3C = 0, INITVAL_3D = 0, INITVAL_3E = 0, INITVAL_3F = 0;
  localparam [64*320-1:0] INIT = {INITVAL_3F, INITVAL_3E, INITVAL_3D, INITVAL_3C, INITVAL_3B,
        INITVAL_3A, INITVAL_39, INITVAL_38, INITVAL_37, INITVAL_36, INITVAL_35, INITVAL_34,
        INITVAL_33, INITVAL_32, INITVAL_31, INITVAL_30, INITVAL_2F, INITVAL_2E, INITVAL_2D,
        INITVAL_2C, INITVAL_2B, INITVAL_2A, INITVAL_29, INITVAL_28, INITVAL_27, INITVAL_26,
        INITVAL_25, INITVAL_24, INITVAL_23, INITVAL_22, INITVAL_21, INITVAL_20, INITVAL_1F,
        INITVAL_1E, INITVAL_1D, INITVAL_1C, INITVAL_1B, INITVAL_1A, INITVAL_19, INITVAL_18,
        INITVAL_17, INITVAL_16, INITVAL_15, INITVAL_14, INITVAL_13, INITVAL_12, INITVAL_11,
        INITVAL_10, INITVAL_0F, INITVAL_0E, INITVAL_0D, INITVAL_0C, INITVAL_0B, INITVAL_0A,
        INITVAL_09, INITVAL_08, INITVAL_07, INITVAL_06, INITVAL_05, INITVAL_04, INITVAL_03,
        INITVAL_02, INITVAL_01, INITVAL_00};

  wire [13:0] address_a = {ADA13, ADA12, ADA11, ADA10, ADA9, ADA8, ADA7, ADA6, ADA5, ADA4, ADA3,
        ADA2, ADA1, ADA0};
  wire [13:0] address_b = {ADB13, ADB12, ADB11, ADB10, ADB9, ADB8, ADB7, ADB6, ADB5, ADB4, ADB3,
        ADB2, ADB1, ADB0};
  wire [35:0] data_in = {DIB17, DIB16, DIB15, DIB14, DIB13, DIB12, DIB11, DIB10, DIB9, DIB8, DIB7,
        DIB6, DIB5, DIB4, DIB3, DIB2, DIB1, DIB0, DIA17, DIA16, DIA15, DIA14, DIA13, DIA12, DIA11,
        DIA10, DIA9, DIA8, DIA7, DIA6, DIA5, DIA4, DIA3, DIA2, DIA1, DIA0};
  wire [35:0] data_out;
  assign {DOB17, DOB16, DOB15, DOB14, DOB13, DOB12, DOB11, DOB10, DOB9, DOB8, DOB7, DOB6, DOB5,
        DOB4, DOB3, DOB2, DOB1, DOB0, DOA17, DOA16, DOA15, DOA14, DOA13, DOA12, DOA11, DOA10, DOA9,
        DOA8, DOA7, DOA6, DOA5, DOA4, DOA3, DOA2, DOA1, DOA0} = data_out;

  // 2,048 bytes of nine bits. Ports narrower than a byte do not see the ninth.
  reg [8:0] bytes[0:2047];
  reg [319:0] row;
  initial
    for (int n = 0; n < 2048; n++) begin
      if (n % 32 == 0) row = INIT[n/32*320+:320];
      bytes[n] = row[n%32/2*20+n%2*9+:9];
    end

  // With 36 bits, A writes from the data pins of both ports, and B reads to those of both.
  for (genvar port = 0; port < 2; port++) begin : ports
    localparam WIDTH = port ? DATA_WIDTH_B : DATA_WIDTH_A;
    localparam REGMODE = port ? REGMODE_B : REGMODE_A;
    localparam WRITEMODE = port ? WRITEMODE_B : WRITEMODE_A;
    localparam [39:0] CSDECODE = port ? CSDECODE_B : CSDECODE_A;
    localparam BYTES = WIDTH < 9 ? 1 : WIDTH / 9;
    localparam BITS = WIDTH < 9 ? WIDTH : 9;

    wire clock = port ? CLKB ^ (CLKBMUX == "INV") : CLKA ^ (CLKAMUX == "INV");
    wire [2:0] select = port ? {CSB2, CSB1, CSB0} : {CSA2, CSA1, CSA0};
    wire enable = (port ? CEB : CEA) && select == {CSDECODE[16], CSDECODE[8], CSDECODE[0]};
    wire write = port ? WEB : WEA, reset = port ? RSTB : RSTA;
    wire [13:0] address = port ? address_b : address_a;
    wire [35:0] written = port ? data_in[35:18] : data_in;
    wire [10:0] first_byte = address[13:3] & ~(BYTES - 1);
    wire [2:0] first_bit = WIDTH < 9 ? address[2:0] & ~(WIDTH - 1) : 0;
    // A wide port has no use for its low address pins but as byte enables.
    wire [3:0] byte_enables = BYTES > 1 ? address[3:0] : 1;

    reg [35:0] read = 0, registered = 0;
    wire [35:0] result = REGMODE == "OUTREG" ? registered : read;
    always @(posedge reset) if (RESETMODE == "ASYNC") {read, registered} <= 0;
    always @(posedge clock) begin
      if (port ? OCEB : OCEA) registered <= read;
      if (enable)
        for (int n = 0; n < BYTES; n++) begin
          if (!write || WRITEMODE == "READBEFOREWRITE")
            read[9*n+:BITS] <= bytes[first_byte+n][first_bit+:BITS];
          if (write && byte_enables[n]) begin
            bytes[first_byte+n][first_bit+:BITS] <= written[9*n+:BITS];
            if (WRITEMODE == "WRITETHROUGH") read[9*n+:BITS] <= written[9*n+:BITS];
          end
        end
      if (reset) {read, registered} <= 0;
    end
  end

  assign data_out =
      DATA_WIDTH_B == 36 ? ports[1].result : {ports[1].result[17:0], ports[0].result[17:0]};
endmodule
