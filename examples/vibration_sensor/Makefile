# make MODEL=autoencoder.onnx BUILD_OPTIONS="--predictor my-board.json"

BROWNOUT ?= brownout
OUT ?= out
CC = arm-none-eabi-gcc
CFLAGS = -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -O2 -Wall -Wextra -Werror
LDFLAGS = -nostartfiles -nostdlib -Wl,--gc-sections,-z,noexecstack

$(OUT)/sensor.elf: main.c simulated_sensor.c $(OUT)/libbrownout.a
	$(CC) $(CFLAGS) -I$(OUT) -I$(OUT)/nrf52840 $(LDFLAGS) -T $(OUT)/nrf52840/nrf52840.ld \
		$^ $(OUT)/nrf52840/libboard.a -lc -lgcc -o $@

$(OUT)/libbrownout.a: $(MODEL) device.toml
	$(BROWNOUT) build $(MODEL) --head detector --device device.toml $(BUILD_OPTIONS) -o $(OUT)
