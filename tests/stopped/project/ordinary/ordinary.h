// Ordinary code, built with exceptions. A stopped library may call those parts of it that are harmless.
#pragma once

int doubled(int number);
int checked(int number);
void* allocated();
